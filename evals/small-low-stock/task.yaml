task: >-
  Make reorder.csv from stock.csv: the same header and columns, but only the rows where on_hand is less than minimum.
expect: [reorder.csv]
checks:
  - diff -wB <(sort /mnt/checks/reorder.csv) <(sed -E 's/^\xEF\xBB\xBF|"|\.0+\b//g' ../outputs/reorder.csv | sort)
