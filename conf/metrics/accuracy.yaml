# @package metrics.accuracy
about: the share of labels that are right
_target_: urbanbench.benchmark.tasks.metrics.Accuracy
