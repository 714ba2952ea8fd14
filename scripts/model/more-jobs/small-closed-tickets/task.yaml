task: >-
  I'm archiving old support tickets. From tickets.csv, copy the header and every row whose status is closed into
  archive.csv.
expect: [archive.csv]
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
        return rows[:1] + sorted(rows[1:])
    sys.exit(read(open('../outputs/archive.csv', encoding='utf-8-sig')) != read(open('/mnt/checks/archive.csv', encoding='utf-8')))
    "
