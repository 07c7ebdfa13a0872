"""The poster's table in the terminal."""

from coralq_cli.output import duration, print_table, say
from coralq_studies.transfer import TransferTable


def print_transfer(table: TransferTable) -> None:
    """Methods go down the page, because there are more of them than fit across it."""
    headers = [
        f"{task.sources[0] if len(task.sources) == 1 else 'the others'}\n→ {task.target}"
        for task in table.tasks
    ]
    accuracy, error = [], []
    for method, whole in table.methods.items():
        cells = [task.methods[method] for task in table.tasks]
        figures = [*(cell.accuracy for cell in cells), whole.mean_accuracy]
        accuracy.append([method, *(f"{each:.3f}" for each in figures), f"{whole.accuracy_variance:.4f}"])
        error.append([method, *map(duration, [*(cell.mae_s for cell in cells), whole.geometric_mean_mae_s])])
    print_table(["Accuracy", *headers, "Mean", "Variance"], accuracy)
    say("")
    print_table(["MAE", *headers, "Geometric\nmean"], error)
    say("\nff, cnn and bilstm are the networks of the dcoral rows, trained without CORAL.")
    if table.synthetic:
        say("At least one log is synthetic, so the figures say nothing about real sites.")
