# The type of each built-in part, as model files name it. docs/stored-formats.md says how to change one.
# A type's name and its keys never change: `class_path` and `attributes` say where they are in today's code.
#
#   version      raised when the keys or their meaning change; part_types.py then needs an upgrade
#   required     the keys that every such part has
#   learnt       the keys that `fit` adds, and that a file may therefore mark as absent
#   attributes   key: attribute, where the two differ

boosted_trees:
  version: 1
  class_path: urbanbench.methods.classifiers.trees.Boosted
  required: [starts, feature, threshold, left, right, values, outputs]

forest:
  version: 1
  class_path: urbanbench.methods.classifiers.trees.Forest
  required: [starts, feature, threshold, left, right, values]

estimator:
  version: 1
  class_path: urbanbench.methods.classifiers.fitting.Estimator
  required: [estimator]

fitted_classifier:
  version: 1
  class_path: urbanbench.methods.classifiers.fitting.FittedClassifier
  required: [model, seen, prior, class_count]
  attributes: {seen: seen_labels}

point_classifier:
  version: 2
  class_path: urbanbench.methods.pointwise.PointClassifier
  required: [features, samples, balance]
  learnt: [model, knows_noise, fallback]

fallback:
  version: 1
  class_path: urbanbench.methods.fallback.Fallback
  required: [model, min_density, max_roughness]

crf:
  version: 1
  class_path: urbanbench.methods.crf.Crf
  required: [source, weight, neighbours]

fusion:
  version: 1
  class_path: urbanbench.methods.fusion.Fusion
  required: [sources, weights, temper]
  learnt: [used]

pretrained:
  version: 1
  class_path: urbanbench.methods.pretrained.Pretrained
  required: [source, facades]

yardstick:
  version: 1
  class_path: urbanbench.methods.yardstick.Yardstick
  required: [classifier, samples]
  learnt: [inputs, class_count]

context_features:
  version: 1
  class_path: urbanbench.methods.features.context.Context
  required: [view, colour, fields]
  learnt: [from_front, coloured, feature_names]

descriptor_features:
  version: 1
  class_path: urbanbench.methods.features.descriptor.Descriptor
  required: [rgb, lab, normal, spin, height, inverse_height, depth, radii, thinning]
  learnt: [coloured, feature_names]

best_view_features:
  version: 1
  class_path: urbanbench.methods.features.best_view.BestView
  required: [longest, visibility]
  learnt: [feature_names]

ground_filter:
  version: 1
  class_path: urbanbench.methods.ground.ground_filter.GroundFilter

airborne:
  version: 1
  class_path: urbanbench.methods.airborne.classifier.AirborneClassifier
  learnt: [weights]

facade_parsing:
  version: 1
  class_path: urbanbench.methods.facades.parsing.Parsing
  required: [source, splitter, rules]
  learnt: [known]

facade_classes:
  version: 1
  class_path: urbanbench.methods.facades.classes.FacadeClasses
  required: [window, wall, balcony, door, roof, sky, shop]

facade_rules:
  version: 1
  class_path: urbanbench.methods.facades.rules.Rules
  required: [space, symmetry, alignment, overlap, co_occurrence, snapping, regions, doors, dormer_odds, nodes]

no_facade_rules:
  version: 1
  class_path: urbanbench.methods.facades.rules.NoRules

facade_splitter:
  version: 1
  class_path: urbanbench.methods.facades.splitting.Splitter
  required: [features, usual, per_metre]

true_facade_splits:
  version: 1
  class_path: urbanbench.methods.facades.splitting.TrueSplits

image_layers:
  version: 1
  class_path: urbanbench.methods.images.layers.Layers
  required: [regions, detector, crf, height]

superpixel_classifier:
  version: 1
  class_path: urbanbench.methods.images.regions.Regions
  required: [size, samples, balance]
  learnt: [model, feature_names]

box_detector:
  version: 1
  class_path: urbanbench.methods.images.detector.Detector
  required: [classes, samples, weight, doubt]
  learnt: [shapes, templates, model, feature_names]

pixel_crf:
  version: 1
  class_path: urbanbench.methods.images.pixel_crf.PixelCrf
  required: [weight, reach, contrast, iterations]

projection:
  version: 1
  class_path: urbanbench.methods.images.projection.Projection
  required: [source, combine, fill, sharpen, views, visibility]
  learnt: [class_count]

visibility:
  version: 1
  class_path: urbanbench.methods.images.visibility.Visibility
  required: [distortion, facing, occlusion]

backbone:
  version: 1
  class_path: urbanbench.methods.neural.backbone.Backbone
  required: [fingerprint]
  learnt: [config, mean, deviation, weights, channels, patch]

dino:
  version: 1
  class_path: urbanbench.methods.neural.dino.Dino
  required: [backbone, training, patches, copies, widths, lift, lowering]
  learnt: [class_count, weights]

facade_net:
  version: 1
  class_path: urbanbench.methods.neural.facade_net.FacadeNet
  required: [context, training, widths, cell]
  learnt: [class_count, scaling, weights]

gnn:
  version: 1
  class_path: urbanbench.methods.neural.gnn.Gnn
  required: [context, training, widths, voxel, normals, points, noise]
  learnt: [class_count, sided, voxel_m, scaling, weights, feature_names]

input_scaling:
  version: 1
  class_path: urbanbench.methods.neural.scaling.Scaling
  required: [mean, factor]

network_training:
  version: 1
  class_path: urbanbench.methods.neural.training.Training
  required: [members, steps, batch, rate, decay, balance]

dual_contouring:
  version: 1
  class_path: urbanbench.methods.surfaces.dual_contouring.DualContouring
  required: [cell, spacings, boundary_weight, tolerance, depth]
  learnt: [seed]

saar:
  version: 1
  class_path: urbanbench.methods.surfaces.saar.Saar
  required: [prior, photos, gps, tags, spacing, rounds, photo_weight, smoothness, flat, sharp]
  learnt: [seed]

structure_prior:
  version: 1
  class_path: urbanbench.methods.surfaces.structure.Prior
  required: [clusters, orientation, sweeps, weight, least_spread]

triangulation:
  version: 1
  class_path: urbanbench.methods.surfaces.triangulation.Triangulation
  learnt: [seed]

building_reconstruction:
  version: 1
  class_path: urbanbench.methods.buildings.reconstruction.BuildingReconstruction
  required: [roofs]

roof_settings:
  version: 1
  class_path: urbanbench.methods.buildings.roofs.RoofSettings
  required: [face_cost, step_cost, regularity]

external:
  version: 1
  class_path: urbanbench.methods.external.External
  required: [program, output]
  learnt: [table, files, trained_with, seed]

program:
  version: 1
  class_path: urbanbench.methods.external.program.Program
  required: [predict, fit, version, install, timeout, format, output_format, requires, own_classes, outputs]
