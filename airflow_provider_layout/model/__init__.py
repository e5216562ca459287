"""Tables, requests, reports and journal records: frozen dataclasses with no I/O."""
