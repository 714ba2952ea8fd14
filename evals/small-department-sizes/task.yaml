task: >-
  统计 员工.csv 中每个部门各有多少人，结果存为 部门人数.csv，表头是“部门,人数”。
expect: [部门人数.csv]
checks:
  - diff -wB <(sort /mnt/checks/部门人数.csv) <(sed -E 's/^\xEF\xBB\xBF|"|\.0+\b//g' ../outputs/部门人数.csv | sort)
