"""Making the models that come with Rejoinder. Their files are in `bundled/` and `safety/model/`."""
