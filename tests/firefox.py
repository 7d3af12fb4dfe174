"""Real Firefox, which can reach loopback and nothing else. Playwright drives only builds of its own."""

import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

from selenium import webdriver

# Every name is loopback's, and all that is not for loopback goes to a proxy on a closed port there.
_PREFERENCES = {
    "network.dns.forceResolve": "127.0.0.1",
    "network.dns.native_https_query": False,
    "network.trr.mode": 5,
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.http_port": 9,
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.ssl_port": 9,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}
_ENVIRONMENT = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "SE_OFFLINE": "true", "SE_AVOID_STATS": "true"}


@contextmanager
def open_firefox(downloads):
    """Selenium's driver of a Firefox that saves files in the folder `downloads`."""
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = os.path.realpath(shutil.which("firefox"))
    options.preferences.update(_PREFERENCES)
    options.preferences.update({"browser.download.folderList": 2, "browser.download.dir": str(downloads)})
    with patch.dict(os.environ, _ENVIRONMENT):
        # Given its path, Selenium does not look for a driver to download.
        geckodriver = webdriver.FirefoxService(shutil.which("geckodriver"))
        with webdriver.Firefox(options, geckodriver) as driver:
            yield driver
