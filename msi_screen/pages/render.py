"""Renders self-contained pages: no script, no link to any other file, and all text escaped.

A page made only of sections needs `render_sections`. One with a layout of its own keeps a
template in its package's `templates` folder, which extends `base.html`, fills the block
`content`, and may use the macros of `blocks.html`; `render_page` renders it.
"""

from collections.abc import Sequence
from functools import cache

import jinja2

from msi_core import palette
from msi_core.resources import VERSION
from msi_screen.pages import wording
from msi_screen.pages.content import Banner, Section

_SHARED = "msi_screen.pages"
_FILTERS = (
    wording.cell,
    wording.decimal,
    wording.interval,
    wording.p_value,
    wording.percent,
    wording.percent_interval,
    wording.significant,
)


def render_page(
    package: str,
    template: str,
    *,
    title: str,
    subtitle: str = "",
    banners: Sequence[Banner] = (),
    **context: object,
) -> str:
    """The HTML of `template`, from the `templates` folder of `package`."""
    page = _environment(package).get_template(template)
    return page.render(title=title, subtitle=subtitle, banners=banners, version=VERSION, **context)


def render_sections(
    sections: Sequence[Section], *, title: str, subtitle: str = "", banners: Sequence[Banner] = ()
) -> str:
    """The HTML of a page of sections, with a list of contents and numbered tables and figures."""
    return render_page(
        _SHARED, "sections.html", title=title, subtitle=subtitle, banners=banners, sections=sections
    )


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, _SHARED)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({word.__name__: word for word in _FILTERS})
    environment.globals["palette"] = palette
    environment.filters["kind"] = lambda part: type(part).__name__
    return environment
