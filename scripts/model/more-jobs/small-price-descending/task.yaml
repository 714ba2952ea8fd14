task: >-
  把 家电.csv 按价格从高到低排序，表头保留，另存为 家电排序.csv。
expect: [家电排序.csv]
checks:
  - |
    python3 -I -c "
    import csv, sys
    def cell(text):
        try:
            return repr(round(float(text), 4))
        except ValueError:
            return text.strip()
    def read(file):
        rows = [[cell(c) for c in row] for row in csv.reader(file, delimiter=',', skipinitialspace=True) if ''.join(row).strip()]
        return rows
    sys.exit(read(open('../outputs/家电排序.csv', encoding='utf-8-sig')) != read(open('/mnt/checks/家电排序.csv', encoding='utf-8')))
    "
