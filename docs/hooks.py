"""For MkDocs: the parts of the reference that cannot be read from the source without running it."""

import inspect

import arrayx


def _entry(name):
    member = getattr(arrayx.Array, name)
    parameters = ""
    if callable(member):
        signature = inspect.signature(member)
        bare = [p.replace(annotation=p.empty) for p in list(signature.parameters.values())[1:]]
        parameters = str(inspect.Signature(bare))
    return f"**`{name}{parameters}`**\n\n{inspect.getdoc(member)}\n"


def on_page_markdown(markdown, **context):
    # Most methods are functions from other modules, and the top level's names would pass for private imports.
    methods = [_entry(name) for name in dir(arrayx.Array) if name[0] != "_"]
    values = {name: getattr(arrayx, name) for name in dir(arrayx) if name[0] != "_"}
    members = [name for name, value in values.items() if callable(value) and value is not arrayx.Array]
    markdown = markdown.replace("<!-- members of Array -->", "\n".join(methods))
    return markdown.replace("::: arrayx\n", f"::: arrayx\n    options:\n      members: {members}\n")
