"""What a second collection holds, and what a picture must pass to be answered."""

from matplotlib.figure import Figure

from btlib.course.drawings.canvas import ACCENT, BLUE, ROSE, SAND, Canvas


def two_collections() -> Figure:
    canvas = Canvas(17, 5.8)
    canvas.text(3.4, 1, "first collection", ha="right")
    canvas.box(3.7, 0.4, 10, 1.2, "we train on these", BLUE)
    canvas.text(3.4, 3.8, "second collection", ha="right")
    canvas.box(5.7, 3.2, 8, 1.2, "copies, under new names", ROSE)
    canvas.box(13.7, 3.2, 3, 1.2, "from elsewhere", SAND)
    for x in (7, 9.7, 12.4):
        canvas.arrow((x, 1.7), (x, 3.1), colour=ACCENT)
    canvas.text(9.7, 5, "These test its memory.", color=ACCENT)
    canvas.text(15.2, 5, "Only these are new.")
    return canvas.figure


def abstention() -> Figure:
    canvas = Canvas(19, 5.4)
    checks = {
        "Is there\na picture?": "blank slice",
        "Is it like the\ntraining scans?": "unlike the\ntraining scans",
        "Does it show\na tumour?": "no tumour\nfound",
    }
    for number, (question, reason) in enumerate(checks.items()):
        left = 0.3 + 5 * number
        canvas.box(left, 0.3, 3.5, 1.7, question, BLUE)
        canvas.arrow((left + 3.6, 1.2), (left + 4.9, 1.2), "yes")
        canvas.arrow((left + 1.75, 2.1), (left + 1.75, 3.3), colour=ACCENT)
        canvas.text(left + 2, 2.65, "no", ha="left", color=ACCENT)
        canvas.box(left, 3.4, 3.5, 1.7, reason, ROSE)
    canvas.box(15.3, 0.3, 3.4, 1.7, "name\na class", SAND)
    return canvas.figure
