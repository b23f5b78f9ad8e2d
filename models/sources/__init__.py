"""Where models come from: the Hub, its cache, and the user's folders."""
