# @package metrics.confusion
about: the pooled confusion matrix
_target_: urbanbench.benchmark.tasks.metrics.ConfusionMatrix
