"""Sums JUnit files into one closing line. A file that is missing counts as a failure."""
import sys
from pathlib import Path
from xml.etree import ElementTree


def outcomes(path: Path) -> list[str]:
    if not path.exists():
        print(f"{path} is missing: its tests did not finish")
        return ["failed"]
    found = []
    for case in ElementTree.parse(path).iter("testcase"):
        marks = {child.tag for child in case}
        found.append("failed" if marks & {"failure", "error"}
                     else "skipped" if "skipped" in marks else "passed")
    return found


def main() -> int:
    """Usage: count-results.py OTHER_FAILURES FILE..."""
    found = [outcome for name in sys.argv[2:] for outcome in outcomes(Path(name))]
    failed = found.count("failed") or int(sys.argv[1])
    skipped = f", {found.count('skipped')} skipped" if "skipped" in found else ""
    print(f"{found.count('passed')} passed, {failed} failed{skipped}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
