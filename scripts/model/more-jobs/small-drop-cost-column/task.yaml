task: >-
  This price list is going out to a customer, so they mustn't see what we pay. Remove the cost column from
  pricelist.csv, leave the rest as it is, and call the result public.csv.
expect: [public.csv]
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
    sys.exit(read(open('../outputs/public.csv', encoding='utf-8-sig')) != read(open('/mnt/checks/public.csv', encoding='utf-8')))
    "
