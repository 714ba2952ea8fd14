task: >-
  Convert herbs.csv to herbs.json: an array with one object per row, in the same order, and the column names as keys.
expect: [herbs.json]
checks:
  - |
    python3 -I -c "
    import json, sys
    sys.exit(json.load(open('../outputs/herbs.json', 'rb')) != json.load(open('/mnt/checks/herbs.json', 'rb')))
    "
