"""pytest fixtures for applications that use tffs."""
