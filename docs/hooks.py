"""For MkDocs: the parts of the reference that cannot be read from the source without running it."""

import inspect

import arrayx
import arrayx.torch


def _entry(name):
    member = getattr(arrayx.Array, name)
    parameters = ""
    if callable(member):
        signature = inspect.signature(member)
        bare = [p.replace(annotation=p.empty) for p in list(signature.parameters.values())[1:]]
        parameters = str(inspect.Signature(bare))
    return f"**`{name}{parameters}`**\n\n{inspect.getdoc(member)}\n"


def _names(module):
    """A paragraph for a module of `arrayx.torch` and for each below it, without PyTorch's second paths to a name."""
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    shown = [
        f"*{name}*" if isinstance(value, type) and "Not available" in str(value.__doc__) else f"`{name}`"
        for name, value in members.items()
        if not inspect.ismodule(value)
    ]
    if shown and not module.__doc__.startswith("Another path"):
        yield f"**`{module.__name__}`:** {', '.join(shown)}\n"
    for part in filter(inspect.ismodule, members.values()):
        if part.__name__.startswith(f"{module.__name__}."):
            yield from _names(part)


def on_page_markdown(markdown, **context):
    # Most methods are functions from other modules, and the top level's names would pass for private imports.
    methods = [_entry(name) for name in dir(arrayx.Array) if name[0] != "_"]
    values = {name: getattr(arrayx, name) for name in dir(arrayx) if name[0] != "_"}
    members = [name for name, value in values.items() if callable(value) and value is not arrayx.Array]
    markdown = markdown.replace("<!-- members of Array -->", "\n".join(methods))
    own = [name for name in dir(arrayx.Tensor) if name[0] != "_" and not hasattr(arrayx.Array, name)]
    tensor = f"**`Tensor`**, besides the members of `Array`: `{'`, `'.join(own)}`\n"
    markdown = markdown.replace("<!-- names of arrayx.torch -->", "\n".join([tensor, *_names(arrayx.torch)]))
    return markdown.replace("::: arrayx\n", f"::: arrayx\n    options:\n      members: {members}\n")
