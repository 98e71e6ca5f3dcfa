"""The expert pool: for each trade or answer, the advice of every expert that is awake."""

from hedgerow_services.runtime import app
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.service import Service

SERVICE = Service("expert-pool", port=9102)


def main(config: Config) -> None:
    app.run(SERVICE, config)
