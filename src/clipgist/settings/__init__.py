"""Every setting, declared once for the command line, config files and the Python API."""
