"""Ray Serve and FastAPI: deployments, routes and the web page."""
