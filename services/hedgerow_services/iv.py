"""The IV service: trades in, trades with their implied volatility out."""

from hedgerow_services.runtime import app
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.service import Service

SERVICE = Service("iv", port=9101)


def main(config: Config) -> None:
    app.run(SERVICE, config)
