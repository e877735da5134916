name: btlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14 # as in .python-version
  - pip
  - pip:
      - -c constraints.txt
      - -e .[dev,lab,book,grading]
