task: >-
  I need the average of the stars column in reviews.csv, to two decimal places. Put only that number in rating.txt.
expect: [rating.txt]
checks:
  - python3 -I -c "import sys; sys.exit(abs(float(open('../outputs/rating.txt').read()) - 3.3191) > 0.006)"
