task: >-
  帮我把 courses.json 导出成 courses.csv，要有表头，三列依次是 课程、学分、教室。
expect: [courses.csv]
checks:
  - diff -wB <(sort /mnt/checks/courses.csv) <(sed -E 's/^\xEF\xBB\xBF|"|\.0+\b//g' ../outputs/courses.csv | sort)
