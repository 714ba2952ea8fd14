task: >-
  In backup.ini, change keep_days to 45. Everything else stays the same. Write the updated file to backup-new.ini.
expect: [backup-new.ini]
checks:
  - |
    python3 -I -c "
    import configparser, sys
    def read(file):
        config = configparser.ConfigParser()
        config.read_file(file)
        return {(s, k): v.strip(chr(34)).removesuffix('.0') for s in config for k, v in config[s].items()}
    sys.exit(read(open('../outputs/backup-new.ini', encoding='utf-8-sig')) != read(open('/mnt/checks/backup-new.ini', encoding='utf-8')))
    "
