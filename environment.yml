# From this folder: conda env create -f environment.yml. The dependency list is pyproject.toml's.
name: streamav
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint requirements-lock.txt
      - --editable .[test]
