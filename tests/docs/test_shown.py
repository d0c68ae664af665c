"""The manual's checks must catch a stale figure, and --update must mend it."""

import unittest

from shown import stale_lines, unquoted_figures, updated

PAGE = [
    "```console",
    "$ racktwin plan",
    "1 rack, 21 GPUs: ... for $62.40 an hour",
    "...",
    "  TTFT  950 ms",
    "```",
    "It takes **1 rack** and **21 GPUs**, for **$62.40**, and waits **950 ms**.",
]
SHOWN = {number: PAGE[number - 1] for number in (3, 4, 5)}


class Shown(unittest.TestCase):
    def test_lines_must_come_in_order(self):
        printed = ["1 rack,  21 GPUs: busy, for $62.40 an hour", "other", "TTFT 950 ms"]
        self.assertEqual(stale_lines(SHOWN, "\n".join(printed)), {})
        self.assertEqual(stale_lines(SHOWN, "\n".join(reversed(printed))), {5: ""})

    def test_an_update_keeps_the_cuts_and_moves_the_prose(self):
        stale = stale_lines(SHOWN, "2 racks, 1,121 GPUs: busy, for $187 an hour\n  TTFT  1.02 s")
        page = updated(PAGE, stale)
        self.assertEqual(page[2:5], ["2 racks, 1,121 GPUs: ... for $187 an hour", "...", "  TTFT  1.02 s"])
        self.assertEqual(
            page[6], "It takes **2 racks** and **1,121 GPUs**, for **$187**, and waits **1.02 s**."
        )

    def test_a_tolerance_has_an_end(self):
        self.assertEqual(stale_lines({1: "KL 0.40"}, "KL 0.43", 0.1), {})
        self.assertEqual(stale_lines({1: "KL 0.40"}, "KL 0.46", 0.1), {1: "KL 0.46"})

    def test_a_bold_figure_is_quoted_whole(self):
        self.assertEqual(unquoted_figures(PAGE), [])
        self.assertEqual(
            unquoted_figures([*PAGE, "**1 GPUs**, **$62**"]), [(8, "**1 GPUs**"), (8, "**$62**")]
        )
