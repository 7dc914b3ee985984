"""`fewest demo`."""

import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from fewest.estimators import BestSubsetClassifier


def run_demo() -> str:
    data = load_breast_cancer()
    table = pl.DataFrame(data.data, schema=data.feature_names.tolist(), orient="row")
    labels = data.target_names[data.target]
    train, test, train_labels, test_labels = train_test_split(table, labels, stratify=labels, random_state=0)
    model = BestSubsetClassifier(k=3).fit(train, train_labels)
    area = roc_auc_score(test_labels, model.decision_function(test))
    return (
        f"Wisconsin breast cancer diagnoses, as bundled with scikit-learn: {len(train)} rows to fit, "
        f"{len(test)} held out.\n\n{model.summary()}\n\n"
        f"Held-out accuracy {model.score(test, test_labels):.3f}, area under the ROC curve {area:.3f}"
    )
