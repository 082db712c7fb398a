"""The pathologist's review page: a local server, and the page's own files in `static`."""
