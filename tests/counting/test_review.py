import shutil
import time
from pathlib import Path

import pandas as pd
import pytest

pytest.importorskip("selenium")
pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")

from selenium.webdriver import ActionChains, Keys  # noqa: E402

from benchmarks.browser import open_browser  # noqa: E402

ODD = "=<img src=x onerror=alert(1)><script>, \"é'"


def test_a_person_corrects_the_count_in_a_browser(count, fields, tmp_path):
    (fields / "ann").rename(fields / ODD)
    cells = count()
    with open_browser(tmp_path) as browser:

        def find(selector):
            return browser.find_elements("css selector", selector)

        def table():
            return {row[0]: row[1:] for row in browser.execute_script(ROWS)}

        def press(*keys):
            browser.switch_to.active_element.send_keys(*keys)

        def tiles():
            return find("section:nth-child(4) .cell")

        browser.get(Path("out/review.html").absolute().as_uri())
        assert len(find(".cell")) == 11 and find("#total")[0].text == f"{ODD}: 7 white cells"
        doubts = browser.execute_script("return arguments[0].map(node => node.cell.doubt)", tiles())
        assert doubts == sorted(cells.query("label == 'neutrophil'").doubt.round(3), reverse=True)
        find("#sample option")[1].click()
        tiles()[0].click()
        assert find("#field rect.current")[0].is_displayed() and ODD in find("#facts")[0].text
        ActionChains(browser).key_down(Keys.SHIFT).click(tiles()[1]).key_up(Keys.SHIFT).perform()
        find("button[value=monocyte]")[0].click()
        assert (table()["monocyte"][:2], table()["neutrophil"][0]) == (["3", "42.9%"], "2")
        press("1")
        assert table()["eosinophil"][0] == "2"
        press(Keys.CONTROL, "z")
        assert table()["eosinophil"][0] == "1"
        press(Keys.ARROW_RIGHT, "0")
        tiles()[0].click()
        find("#other input")[0].send_keys("erythroblast", Keys.ENTER)
        edited = table()
        assert edited["neutrophil"][0] == "0" and edited["erythroblast"][:2] == ["1", "20.0 per 100"]
        browser.refresh()
        assert table() == edited and "4 not yet saved" in find("#status")[0].text
        find("#save")[0].click()
        assert "4 not yet applied" in find("#status")[0].text
        for _ in range(200):
            if not (tmp_path / "corrections.csv").exists():
                time.sleep(0.05)

        count(corrections="corrections.csv")
        for row in pd.read_csv("out/differential.csv").query("sample != 'bob'").itertuples():
            assert edited[row[2]][::2] == [str(row.count), f"{100 * row.low:.1f} to {100 * row.high:.1f}"]
        browser.execute_script("localStorage.clear()")
        browser.refresh()
        assert table() == edited and find("#status")[0].text == "4 corrected"
        find("#sample option")[2].click()
        for place, name in enumerate(["blast", "band"]):
            find("section:nth-child(2) .cell")[place - 1].click()
            find("#other input")[0].send_keys(name, Keys.ENTER)
        assert [button.text for button in find("#labels button")[5:7]] == ["6 blast", "7 band"]
        find("#save")[0].click()
        find("#undo")[0].click()
        rows = browser.execute_script("return correctionsCsv()")
        assert ('"blast"' in rows, '"band"' in rows, rows.count('"no correction"')) == (True, False, 1)
        assert not browser.get_log("browser")


ROWS = "return [...document.querySelectorAll('#differential tbody tr')].map(r => [...r.cells].map(c => c.textContent))"
