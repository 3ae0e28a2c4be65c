-- From this format on, `launches.launch` holds typed permissions. One that an earlier release saved
-- holds flags, and is converted when it is read: a supervisor of that release may still be writing it.

-- What a live run is waiting for, such as a retry or a place in its model's queue.
ALTER TABLE runs ADD COLUMN waiting_for TEXT;
