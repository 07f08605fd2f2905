// ui/run_events.py reports through the component's value: the ticket of a new run, or what became of new examples.
watch("value", () => {
  const { ticket, kept, fault } = JSON.parse(props.value);
  if (ticket) {
    awaitTicket((formTicket = ticket));
    if (stopPressed) stop();
  } else {
    say(".kept", fault ?? kept).classList.toggle("error", Boolean(fault));
  }
});
structgen.form.restored.then(showJobsRun);
