"""What a URL, a page and a worker cost as a crawl grows. Run each module from the root."""
