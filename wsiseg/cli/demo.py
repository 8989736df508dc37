"""`wsiseg demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from wsiseg.progress import showing_progress


def demo(
    out: Annotated[Path, Option(help="Where the slide and its results go.")] = Path("wsiseg-demo"),
) -> None:
    """Draw a slide with known truth and run the real pipeline on it."""
    from wsiseg.evaluation.demo import demo as run_demo

    print("This slide is drawn, not real tissue. It shows that the pipeline measures rightly,")
    print("and says nothing of how well a model does on patients.\n", flush=True)
    with showing_progress() as show:
        outcome = run_demo(out, show)
    print(f"{'':22}{'measured':>10}{'true':>10}{'error':>9}")
    for name, (measured, true) in outcome.figures.items():
        print(f"{name:22}{measured:10.4f}{true:10.4f}{measured / true - 1:+9.2%}")
    print(f"\nOpen the report: {outcome.report}")
