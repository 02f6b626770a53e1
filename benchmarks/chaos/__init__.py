"""A crawl under random faults, judged by the site's own page list and request log."""
