"""Programs that run as processes of their own. Each imports only what its work needs."""
