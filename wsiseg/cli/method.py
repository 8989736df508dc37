"""`wsiseg method`."""

import typer

app = typer.Typer(help="List the methods that need no model.", no_args_is_help=True)


@app.command("list")
def list_methods() -> None:
    """List the installed methods, with their settings, layers and figures."""
    from wsiseg.methods.description import figures_of
    from wsiseg.methods.registry import installed_methods, settings_key

    for found in installed_methods():
        method = found() if isinstance(found, type) else found
        about = (type(method).__doc__ or "").strip().partition("\n")[0]
        settings = [f"{settings_key(method)}.{key}={value}" for key, value in method.settings]
        print(f"{method.name}  {about}".rstrip())
        print(f"  accepts   {method.accepts}")
        print(f"  layers    {', '.join(layer.name for layer in method.layers)}")
        print(f"  figures   {', '.join(figure.name for figure in figures_of(method)) or 'none'}")
        print(f"  settings  {', '.join(settings) or 'none'}")
