"""Real Firefox, driven by its own Marionette: Playwright can drive only a patched build."""

import contextlib
import re
import shutil

from marionette_driver import By, Wait, errors
from marionette_driver.marionette import Marionette

from tests.support import browser
from tests.support.ports import free_port

# Without DNS, Firefox cannot reach its makers' services. Tests name the server by its address.
_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "ui.prefersReducedMotion": 1}
_NOT_YET = (errors.NoSuchElementException, errors.StaleElementException)


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


class Firefox:
    """Every method blocks. Each waits for an element that is visible and has the text."""

    def __init__(self, marionette, log):
        self.marionette, self._log = marionette, log

    @property
    def script_errors(self):
        return re.findall(r"JavaScript error: http://127.*", self._log.read_text())

    def find(self, selector, text=""):
        def match(marionette):
            found = marionette.find_elements(By.CSS_SELECTOR, selector)
            return next((e for e in found if text in e.text and e.is_displayed()), None)

        wait = Wait(self.marionette, browser.PATIENCE_MS / 1000, 0.05, _NOT_YET)
        return wait.until(match, message=f"Firefox shows no {selector} with {text!r}")

    def press(self, button):
        """Clicks the button with this text or label."""
        self.find("main :is(button, a)")
        path = f"//button[normalize-space()='{button}' or @aria-label='{button}']"
        wait = Wait(self.marionette, browser.PATIENCE_MS / 1000, 0.05, _NOT_YET)
        wait.until(lambda m: m.find_element(By.XPATH, path).click() or True, message=button)


@contextlib.contextmanager
def open_firefox(program, directory):
    log = directory / "firefox.log"
    options = {"headless": True, "prefs": _PREFERENCES, "workspace": str(directory)}
    marionette = Marionette(bin=program, port=free_port(), gecko_log=str(log), **options)
    try:
        marionette.start_session()
        marionette.set_window_rect(width=1360, height=940)
        yield Firefox(marionette, log)
    finally:
        marionette.instance.close(clean=True)
        marionette.client.close()
