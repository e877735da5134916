name: btlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - pip:
      - -c constraints.txt
      - -e .[dev,lab]
