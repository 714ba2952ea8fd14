task: >-
  Need sensors.csv as a tab-separated file, sensors.tsv. Same header, same rows.
expect: [sensors.tsv]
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
        rows = [[cell(c) for c in row] for row in csv.reader(file, delimiter='\t', skipinitialspace=True) if ''.join(row).strip()]
        return rows
    sys.exit(read(open('../outputs/sensors.tsv', encoding='utf-8-sig')) != read(open('/mnt/checks/sensors.tsv', encoding='utf-8')))
    "
