"""Rendering one HTML page that loads nothing from the network."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from coralq_common.files import write_text


def image_uri(figure: Figure) -> str:
    """Return a figure with a constrained layout as a `data:` address for an <img>."""
    picture = io.BytesIO()
    figure.set_dpi(130)
    FigureCanvasAgg(figure).print_png(picture, metadata={"Software": None})  # `savefig` would draw it twice.
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def write_page(path: Path, template: str, **values: object) -> None:
    """Render a template that extends `base.html`. Every value is escaped."""
    templates = Environment(
        loader=PackageLoader("coralq_cli.reports"), autoescape=True, undefined=StrictUndefined
    )
    write_text(path, templates.get_template(template).render(**values))
