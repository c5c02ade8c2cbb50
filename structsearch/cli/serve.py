from typing import Any

import click

from structsearch.cli.options import add_settings_options, storage_option
from structsearch.cli.terminal import print_messages, print_result
from structsearch.errors import import_extra
from structsearch.service.settings import ServiceSettings


@add_settings_options(ServiceSettings)
@click.command("serve")
@storage_option
def command(storage: str | None, **options: Any) -> None:
    """Serve the web page and the HTTP interface, and resume the searches that were left unfinished.

    Every route needs the token in the address that this prints. STRUCTSEARCH_TOKEN sets it.
    """
    settings = ServiceSettings.from_options(options)
    server = import_extra("structsearch.service.server", "service").Server(storage, settings)
    print_result(server.page_url)
    print_messages("Open this address in a browser. Ctrl-C ends the service; its searches resume when it starts again.")
    if not server.is_local:
        print_messages(
            "Other machines can reach this service, and its traffic is not encrypted. Put it behind an HTTPS proxy."
        )
    server.serve_forever()
