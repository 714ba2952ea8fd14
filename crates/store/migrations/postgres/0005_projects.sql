-- This runs just after shared/projects.sql. A folder's files are found by a range of paths, which needs byte order.
ALTER TABLE project_versions ALTER COLUMN path TYPE TEXT COLLATE "C";
