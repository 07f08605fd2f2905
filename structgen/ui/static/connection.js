// Why a call to the server got no answer. The engine line and the results panel both start with this.
async function whyNoAnswer() {
  const status = await fetch("gradio_api/login_check").then((reply) => reply.status, () => null);
  if (status === 401) return "Your login has expired. Reload the page to log in again; your edits and runs are kept.";
  return "The server does not answer. Your edits and finished rows are kept, and this page reconnects by itself.";
}
