task: >-
  Add up the hours per project in timesheet.csv. Save as hours.csv with the header project,hours and one row for each
  project.
expect: [hours.csv]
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
    sys.exit(read(open('../outputs/hours.csv', encoding='utf-8-sig')) != read(open('/mnt/checks/hours.csv', encoding='utf-8')))
    "
