"""The pipelines that this daemon is compared with. Each prints "ready" once it has started up."""

import sys


def river(address, topic, count):
    import orjson
    from confluent_kafka import Consumer, TopicPartition
    from river import linear_model, preprocessing

    options = {"bootstrap.servers": address, "group.id": "river", "enable.auto.commit": False}
    consumer = Consumer(options | {"queued.max.messages.kbytes": 16_384})
    scaler, model = preprocessing.StandardScaler(), linear_model.LogisticRegression()
    print("ready", flush=True)
    consumer.assign([TopicPartition(topic, 0, 0)])
    left = int(count)
    while left:
        for message in consumer.consume(min(left, 5000), 1):
            record = orjson.loads(message.value())
            label = record.pop("_label") > 0
            numbers = {key: value for key, value in record.items() if type(value) is not str}
            scaler.learn_one(numbers)
            x = scaler.transform_one(numbers)
            if len(numbers) < len(record):
                x |= {key + value: 1 for key, value in record.items() if type(value) is str}
            model.predict_proba_one(x)
            model.learn_one(x, label)
            left -= 1


def vowpal_wabbit(count, *options):
    """The wheel holds the whole C++ program; it reads standard input itself."""
    import pylibvw

    print("ready", flush=True)
    common = ["--json", "--quiet", "--loss_function", "logistic", "-b", "18", "-d", "/dev/stdin"]
    workspace = pylibvw.vw([*common, *options])
    workspace.run_parser()
    assert workspace.get_weighted_examples() == int(count)


def vowpal_wabbit_scoring(file):
    """Writes a probability for each row. Its weights are 0, which takes no less time."""
    import pylibvw

    scoring = ["--testonly", "--link", "logistic", "--predictions", "/dev/stdout"]
    pylibvw.vw(["--csv", "--quiet", "-b", "18", "-d", file, *scoring]).run_parser()


if __name__ == "__main__":
    peers = (river, vowpal_wabbit, vowpal_wabbit_scoring)
    {peer.__name__: peer for peer in peers}[sys.argv[1]](*sys.argv[2:])
