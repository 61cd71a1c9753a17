# Only figures that were read at their source. An entry is mean IoU in percent and test minutes, for the low-res and
# the high-res cloud.
sources:
  martinovic2015:
    citation: >-
      Martinovic, Knopp, Riemenschneider and Van Gool, "3D All The Way: Semantic Segmentation of Urban Scenes From
      Start to End in 3D", CVPR 2015.
  ma2020:
    citation: >-
      Ma, Ma, Xu and Zha, "Pyramid ALKNet for Semantic Parsing of Building Facade Image", IEEE Geoscience and Remote
      Sensing Letters, 2020.
    url: https://github.com/wohaiyo/Pyramid_ALKNet
tables:
  table1:
    title: 'RueMonge2014: points'
    source: martinovic2015
    note: >-
      Table 1. "View selection" is Riemenschneider et al. 2014, as this paper gives it.
    rows:
      RF+MAP: {low: [51.42, 15], high: [55.65, 76]}
      RF+3D CRF: {low: [52.09, 15], high: [56.39, 76]}
      L1+majority vote: {low: [54.68, 302], high: [53.37, 305]}
      L1+MAP: {low: [55.35, 302], high: [54.06, 305]}
      L1+3D CRF: {low: [55.72, 302], high: [54.30, 305]}
      L2+majority vote: {low: [56.10, 382], high: [54.74, 385]}
      L2+MAP: {low: [55.95, 382], high: [54.71, 385]}
      L2+3D CRF: {low: [56.32, 382], high: [54.95, 385]}
      View selection: {low: [42.32, 15], high: [39.92, 23]}
      RF+L1+MAP: {low: [60.16, 317], high: [61.15, 381]}
      RF+L1+3D CRF: {low: [60.05, 317], high: [61.21, 381]}
      RF+L2+MAP: {low: [60.44, 397], high: [61.31, 461]}
      RF+L2+3D CRF: {low: [60.43, 397], high: [61.39, 461]}
  table2:
    title: 'RueMonge2014: images'
    source: martinovic2015
    note: >-
      Table 2. "View selection" is Riemenschneider et al. 2014, as this paper gives it.
    rows:
      RF+MAP: {low: [52.85, 21], high: [57.82, 85]}
      RF+3D CRF: {low: [53.22, 21], high: [58.13, 85]}
      L1: {low: [54.46, 299], high: [54.46, 299]}
      L2: {low: [57.53, 379], high: [57.53, 379]}
      View selection: {low: [41.34, 15]}
      RF+L1+MAP: {low: [61.58, 324], high: [63.08, 390]}
      RF+L1+3D CRF: {low: [61.27, 324], high: [62.87, 390]}
      RF+L2+MAP: {low: [61.95, 404], high: [63.32, 470]}
      RF+L2+3D CRF: {low: [61.73, 404], high: [63.13, 470]}
  table3:
    title: 'RueMonge2014: facades'
    source: martinovic2015
    note: >-
      Table 3. The rules' minutes leave out the labelling that they start from. 3D+2D is RF+L1+3D CRF.
    rows:
      3D input: {low: [52.09, 15], high: [56.39, 76]}
      3D, 2DWR: {low: [49.59, 802], high: [49.54, 885]}
      3D, 3DWR: {low: [52.24, 8], high: [56.35, 10]}
      2D input: {low: [55.72, 302], high: [54.30, 305]}
      2D, 2DWR: {low: [54.04, 802], high: [53.29, 885]}
      2D, 3DWR: {low: [55.39, 8], high: [53.56, 10]}
      3D+2D input: {low: [60.05, 317], high: [61.21, 381]}
      3D+2D, 2DWR: {low: [58.81, 802], high: [58.40, 885]}
      3D+2D, 3DWR: {low: [60.83, 8], high: [59.89, 10]}
  alknet:
    title: 'RueMonge2014: images'
    source: ma2020
    note: From the result file in the authors' repository, over all the labelled test photos. It uses no cloud.
    rows:
      Pyramid ALKNet: {low: [73.42, null]}
