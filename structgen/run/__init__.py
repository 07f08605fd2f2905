"""From rows to records, and the user's checks of them. Adapters call `service.Service`."""
