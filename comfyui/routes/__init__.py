"""The HTTP routes behind the page and for programs. Each is declared where it is written, with `@route`."""
