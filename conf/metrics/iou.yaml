# @package metrics.iou
about: intersection over union, by class and its mean
_target_: urbanbench.benchmark.tasks.metrics.IoU
