-- A real journal of version 1, with holds, a sleeper and rentals. It is never edited.
BEGIN TRANSACTION;
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    node TEXT NOT NULL,
    decision TEXT NOT NULL,
    outcome TEXT NOT NULL CHECK (outcome IN ('intended', 'done', 'failed', 'interrupted', 'dry_run')),
    error TEXT
) STRICT;
INSERT INTO "actions" VALUES(1,1798517080,'pc1.test','{"action":"close","machine":"pc1.test","reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(2,1798517080,'pc1.test','{"action":"sleep","machine":"pc1.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(3,1798517080,'pc2.test','{"action":"close","machine":"pc2.test","reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(4,1798517080,'pc2.test','{"action":"sleep","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(5,1798517098,'polder-w-2b6c57f7e2','{"action":"rent","machine":"polder-w-2b6c57f7e2","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","request_id":"2b6c57f7-e2f7-45fe-89ea-7474dbcceb5d","ordered_at":1798517098,"join_by":1798517188,"ends_at":1798603498,"admission":{"rules":[{"owner":"alice","cores":1,"batch_name":null,"needs_s":120},{"owner":"bob","cores":1,"batch_name":null,"needs_s":120}],"others_need_s":null,"max_output_mib_per_core":null,"refuses_reruns":true,"barred_owners":[]},"restarts":null,"is_repeat":false,"reason":{"kind":"farm_is_late","jobs":2,"usd_per_core_hour":0.01879900962860258}}','done',NULL);
INSERT INTO "actions" VALUES(6,1798517098,'polder-w-61433e55e6','{"action":"rent","machine":"polder-w-61433e55e6","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","request_id":"61433e55-e642-4291-834f-eda5a9c13f69","ordered_at":1798517098,"join_by":1798517188,"ends_at":1798603498,"admission":{"rules":[{"owner":"alice","cores":1,"batch_name":null,"needs_s":120},{"owner":"bob","cores":1,"batch_name":null,"needs_s":120}],"others_need_s":null,"max_output_mib_per_core":null,"refuses_reruns":true,"barred_owners":[]},"restarts":null,"is_repeat":false,"reason":{"kind":"farm_is_late","jobs":2,"usd_per_core_hour":0.01879900962860258}}','done',NULL);
INSERT INTO "actions" VALUES(7,1798517100,'pc2.test','{"action":"wake","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"jobs_wait","jobs":1}}','done',NULL);
INSERT INTO "actions" VALUES(8,1798517100,'pc1.test','{"action":"wake","machine":"pc1.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"jobs_wait","jobs":4}}','done',NULL);
INSERT INTO "actions" VALUES(9,1798517116,'n1.test','{"action":"hold","node":"n1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517156},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":null}}','done',NULL);
INSERT INTO "actions" VALUES(10,1798517116,'pc1.test','{"action":"hold","node":"pc1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517156},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":null}}','done',NULL);
INSERT INTO "actions" VALUES(11,1798517121,'pc2.test','{"action":"close","machine":"pc2.test","reason":{"kind":"idle","for_s":9}}','done',NULL);
INSERT INTO "actions" VALUES(12,1798517121,'pc2.test','{"action":"sleep","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"idle","for_s":9}}','done',NULL);
INSERT INTO "actions" VALUES(13,1798517129,'n1.test','{"action":"hold","node":"n1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":0,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517169},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":0,"occupied":1,"lingering":0,"ready_in_s":null}}','done',NULL);
INSERT INTO "actions" VALUES(15,1798517144,'pc1.test','{"action":"hold","node":"pc1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":0,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517184},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":0,"occupied":1,"lingering":0,"ready_in_s":null}}','done',NULL);
INSERT INTO "actions" VALUES(16,1798517144,'pc2.test','{"action":"wake","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"jobs_wait","jobs":1}}','done',NULL);
INSERT INTO "actions" VALUES(18,1798517150,'pc1.test','{"action":"hold","node":"pc1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":false,"backfill":[],"fill_with_preemptable":false,"until":1798517190},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":0,"occupied":0,"lingering":1,"ready_in_s":null}}','done',NULL);
INSERT INTO "actions" VALUES(19,1798517158,'n1.test','{"action":"hold","node":"n1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":false,"backfill":[],"fill_with_preemptable":false,"until":1798517198},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":0,"occupied":0,"lingering":1,"ready_in_s":null}}','done',NULL);
INSERT INTO "actions" VALUES(20,1798517158,'pc1.test','{"action":"release","node":"pc1.test","reason":{"kind":"not_needed"}}','done',NULL);
INSERT INTO "actions" VALUES(21,1798517178,'n1.test','{"action":"release","node":"n1.test","reason":{"kind":"not_needed"}}','done',NULL);
INSERT INTO "actions" VALUES(22,1798517194,'pc2.test','{"action":"close","machine":"pc2.test","reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(23,1798517194,'pc2.test','{"action":"sleep","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(24,1798517208,'polder-w-2b6c57f7e2','{"action":"clear","machine":"polder-w-2b6c57f7e2","reason":{"kind":"ends","why":"preempted"}}','done',NULL);
INSERT INTO "actions" VALUES(25,1798517214,'pc1.test','{"action":"close","machine":"pc1.test","reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(26,1798517214,'pc1.test','{"action":"sleep","machine":"pc1.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"idle","for_s":8}}','done',NULL);
INSERT INTO "actions" VALUES(27,1798517227,'polder-w-61433e55e6','{"action":"shut","machine":"polder-w-61433e55e6","reason":{"kind":"ends","why":"idle"}}','done',NULL);
INSERT INTO "actions" VALUES(28,1798517227,'polder-w-61433e55e6','{"action":"delete","machine":"polder-w-61433e55e6","provider":"fake","zone":"test-east1-a","ids":["4611686018427387906"],"reason":{"kind":"ends","why":"idle"}}','done',NULL);
INSERT INTO "actions" VALUES(29,1798517229,'polder-w-61433e55e6','{"action":"clear","machine":"polder-w-61433e55e6","reason":{"kind":"ends","why":"idle"}}','done',NULL);
INSERT INTO "actions" VALUES(30,1798517239,'pc2.test','{"action":"wake","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"jobs_wait","jobs":1}}','done',NULL);
INSERT INTO "actions" VALUES(31,1798517262,'pc2.test','{"action":"close","machine":"pc2.test","reason":{"kind":"idle","for_s":9}}','done',NULL);
INSERT INTO "actions" VALUES(32,1798517262,'pc2.test','{"action":"sleep","machine":"pc2.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"idle","for_s":9}}','done',NULL);
INSERT INTO "actions" VALUES(33,1798517295,'pc1.test','{"action":"wake","machine":"pc1.test","mac":null,"address":"127.0.0.1","bmc":null,"personality":null,"reason":{"kind":"jobs_wait","jobs":4}}','done',NULL);
INSERT INTO "actions" VALUES(34,1798517295,'polder-w-6c9aee3a48','{"action":"rent","machine":"polder-w-6c9aee3a48","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","request_id":"6c9aee3a-48cd-4908-8929-5c1d79a7929c","ordered_at":1798517295,"join_by":1798517385,"ends_at":1798603695,"admission":{"rules":[{"owner":"alice","cores":1,"batch_name":null,"needs_s":40}],"others_need_s":null,"max_output_mib_per_core":null,"refuses_reruns":true,"barred_owners":[]},"restarts":null,"is_repeat":false,"reason":{"kind":"farm_is_late","jobs":2,"usd_per_core_hour":0.016027765524326967}}','done',NULL);
INSERT INTO "actions" VALUES(35,1798517295,'polder-w-0cfbdf85ec','{"action":"rent","machine":"polder-w-0cfbdf85ec","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","request_id":"0cfbdf85-ecbf-4147-8920-5186aebac22e","ordered_at":1798517295,"join_by":1798517385,"ends_at":1798603695,"admission":{"rules":[{"owner":"alice","cores":1,"batch_name":null,"needs_s":40}],"others_need_s":null,"max_output_mib_per_core":null,"refuses_reruns":true,"barred_owners":[]},"restarts":null,"is_repeat":false,"reason":{"kind":"farm_is_late","jobs":2,"usd_per_core_hour":0.01628449785004455}}','done',NULL);
INSERT INTO "actions" VALUES(36,1798517313,'n1.test','{"action":"hold","node":"n1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517353},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":9}}','done',NULL);
INSERT INTO "actions" VALUES(37,1798517313,'pc1.test','{"action":"hold","node":"pc1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517353},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":20}}','done',NULL);
CREATE TABLE documents (
    name TEXT PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;
INSERT INTO "documents" VALUES('owner','"polder-edeb5e88120e"');
INSERT INTO "documents" VALUES('forecasts','{"learned_until":1798517285,"records":[{"scope":"farm","last_news":1798517285,"table":{"reached":[13.215702,34.14726,41.46828,41.6139,42.12944,35.89218,33.03908,32.115562,31.837263,29.88179,22.72576,16.56348,10.449176,3.720262,3.743601,0.94176435,1.8835287,3.736191,1.9520055,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.88470566,0.0,0.0,4.830057,2.8769515,0.9512293,0.9300655,3.7988002,9.255018,6.633748,6.5960765,6.7301316,0.0,0.0,0.0,0.0,0.9512293,1.9628506,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[14.0,37.0,45.0,45.0,45.5,39.0,36.0,35.0,34.5,32.0,24.0,17.5,11.0,4.0,4.0,1.0,2.0,3.9375,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,1.0,0.0,0.0,5.0,3.0,1.0,1.0,4.0,10.0,7.0,7.0,7.0,0.0,0.0,0.0,0.0,1.0,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"owner":{"owner":"alice","group":"","batch_name":"","cores":1}},"last_news":1798517282,"table":{"reached":[6.679486,24.299433,29.909237,29.989199,29.994009,29.044107,29.048887,29.060928,28.741796,29.609434,23.19909,16.907997,10.656252,3.8144414,3.828787,0.9607894,1.9215788,3.8066516,1.9815066,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.913931,0.0,0.0,0.0,0.0,0.0,0.95361036,0.9680223,8.520419,6.7720857,6.7432065,6.8430486,0.0,0.0,0.0,0.0,0.9680223,1.9925154,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[7.0,26.0,32.0,32.0,32.0,31.0,31.0,31.0,30.5,31.0,24.0,17.5,11.0,4.0,4.0,1.0,2.0,3.9375,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,1.0,0.0,0.0,0.0,0.0,0.0,1.0,1.0,9.0,7.0,7.0,7.0,0.0,0.0,0.0,0.0,1.0,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"batch":{"owner":"alice","group":"","batch_name":"narrow","cores":1}},"last_news":1798517282,"table":{"reached":[5.801449,19.8708,26.443644,26.524208,26.529058,25.571983,25.576801,25.585278,25.203573,25.963879,19.503206,13.172176,6.878314,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.9607893,0.9728746,8.579668,6.8156447,6.789002,6.879558,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[6.0,21.0,28.0,28.0,28.0,27.0,27.0,27.0,26.5,27.0,20.0,13.5,7.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,1.0,1.0,9.0,7.0,7.0,7.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"batch":{"owner":"alice","group":"","batch_name":"","cores":1}},"last_news":1798517210,"table":{"reached":[0.992528,4.96264,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,3.970112,0.992528,1.985056,3.9128926,1.9920497,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.992528,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.99501246,1.997503,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[1.0,5.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,4.0,1.0,2.0,3.9375,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,1.0,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"owner":{"owner":"bob","group":"","batch_name":"","cores":1}},"last_news":1798517285,"table":{"reached":[3.9456806,7.861714,9.810021,9.829668,10.334648,4.9222074,1.9653105,0.98511183,0.98757774,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,4.9160767,2.9581208,0.98019856,0.0,0.98757774,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[4.0,8.0,10.0,10.0,10.5,5.0,2.0,1.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,5.0,3.0,1.0,0.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"batch":{"owner":"bob","group":"","batch_name":"single","cores":1}},"last_news":1798517285,"table":{"reached":[3.9554586,7.8861465,8.854168,8.868939,9.37392,3.9468424,0.98511183,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,4.9307313,2.962961,0.98511183,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[4.0,8.0,9.0,9.0,9.5,4.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,5.0,3.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"owner":{"owner":"bob","group":"","batch_name":"","cores":4}},"last_news":1798517157,"table":{"reached":[2.9850373,2.9850373,2.9850373,2.9850373,2.9850373,2.9862826,2.9875278,2.9887733,2.9906428,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,1.9925154,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[3.0,3.0,3.0,3.0,3.0,3.0,3.0,3.0,3.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,2.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"batch":{"owner":"bob","group":"","batch_name":"wide","cores":4}},"last_news":1798517157,"table":{"reached":[2.9850373,2.9850373,2.9850373,2.9850373,2.9850373,2.9862826,2.9875278,2.9887733,2.9906428,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,1.9925154,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[3.0,3.0,3.0,3.0,3.0,3.0,3.0,3.0,3.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,2.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}},{"scope":{"batch":{"owner":"bob","group":"","batch_name":"","cores":1}},"last_news":1798517222,"table":{"reached":[0.0,0.0,0.9975031,0.9975031,0.9975031,0.9975031,0.9975031,0.9975031,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]},"tail":{"reached":[0.0,0.0,1.0,1.0,1.0,1.0,1.0,1.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ended":[0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0]}}]}');
INSERT INTO "documents" VALUES('state','{"memory":{"paused":false,"holds":{"n1.test":{"hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517353},"sent_at":1798517313,"in_doubt":false,"failures":0,"wanted_at":1798517313,"free_since":null,"offered_since":null,"gathering_since":1798517313,"backfill_until":null,"backfill_weighed_at":1798517313,"vacated_at":null,"runs_unneeded":0},"pc1.test":{"hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517353},"sent_at":1798517313,"in_doubt":false,"failures":0,"wanted_at":1798517313,"free_since":null,"offered_since":null,"gathering_since":1798517313,"backfill_until":null,"backfill_weighed_at":1798517313,"vacated_at":null,"runs_unneeded":0}},"released":{},"nodes_set_aside":{},"demand_backed_off":[],"free_room_since":[],"float_ran_at":null,"power":{"machines":{"pc1.test":{"phase":"awake","ordered_at":1798517295,"down_by":1798517234,"up_since":1798517299,"had_jobs":true},"pc2.test":{"phase":"asleep","ordered_at":1798517262,"down_by":1798517282,"up_since":1798517243,"slept_by_us":true}},"backed_off":[],"wakes":[[1798517295,1]],"sleeps":[[1798517262,1]],"switches":[],"restoring":false},"cloud":{"rentals":{"polder-w-0cfbdf85ec":{"order":{"machine":"polder-w-0cfbdf85ec","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","request_id":"0cfbdf85-ecbf-4147-8920-5186aebac22e","ordered_at":1798517295,"join_by":1798517385,"ends_at":1798603695,"admission":{"rules":[],"others_need_s":null,"max_output_mib_per_core":null,"refuses_reruns":false,"barred_owners":[]},"restarts":null,"is_repeat":false},"phase":"working","since":1798517299,"size":{"cores":2,"memory_mib":2048,"disk_mib":51200,"gpus":0},"cost":{"cores":0.02,"memory":0.004,"gpus":0.0,"disk":0.0034246575342465756,"egress":0.0},"keep_stopped":null,"charged_until":1798517313,"ids":["4611686018427387908"],"address":"10.0.0.4","is_stopped":false,"is_anothers":false,"in_doubt":false,"meant_for":null,"busy_at":1798517313,"jobs_started":2,"unlisted_since":null,"absent_since":null,"absent_in_a_crowd":false,"may_be_alive":false,"retired":false,"ending":null},"polder-w-6c9aee3a48":{"order":{"machine":"polder-w-6c9aee3a48","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","request_id":"6c9aee3a-48cd-4908-8929-5c1d79a7929c","ordered_at":1798517295,"join_by":1798517385,"ends_at":1798603695,"admission":{"rules":[],"others_need_s":null,"max_output_mib_per_core":null,"refuses_reruns":false,"barred_owners":[]},"restarts":null,"is_repeat":false},"phase":"working","since":1798517299,"size":{"cores":2,"memory_mib":2048,"disk_mib":51200,"gpus":0},"cost":{"cores":0.02,"memory":0.004,"gpus":0.0,"disk":0.0034246575342465756,"egress":0.0},"keep_stopped":null,"charged_until":1798517313,"ids":["4611686018427387907"],"address":"10.0.0.3","is_stopped":false,"is_anothers":false,"in_doubt":false,"meant_for":null,"busy_at":1798517313,"jobs_started":2,"unlisted_since":1798517311,"absent_since":null,"absent_in_a_crowd":false,"may_be_alive":false,"retired":false,"ending":null}},"spending":{"days":{"1798502400":{"core_hours":0.1538888888888888,"memory_gib_hours":0.1538888888888888,"disk_gib_hours":3.8472222222222148,"unpriced_core_hours":0.0,"cores_usd":0.0015388888888888863,"memory_usd":0.0003077777777777772,"disk_usd":0.000263508371385084,"egress_usd":0.0,"other_usd":0.0,"preemptions":1}},"hour":[1798516800,0.002110175038051749],"first_charge_at":1798517098,"last_charge_at":1798517313},"setbacks":{"shortages":[],"templates":{"w":{"in_a_row":0,"back_off":{"until":0,"strikes":0},"cause":"","failed_at":0,"proven_at":1798517295}},"unused":[["w",{"owner":"alice","group":"","batch_name":"narrow","cores":1},{"in_a_row":0,"back_off":{"until":0,"strikes":0},"cause":"","failed_at":0,"proven_at":1798517295}]]},"orders":4,"allowed":null,"releasing":false,"reviewed_at":1798517313}},"farm_size":{"nodes":3,"at":1798517313},"energy":{"since":1798517072,"until":1798517313,"counted_s":241,"used":{"kwh":0.0,"cost":0.0,"co2_kg":0.0},"always_on":{"kwh":0.0,"cost":0.0,"co2_kg":0.0},"currency":"","watts":0.0,"always_on_watts":0.0,"machines_not_counted":2}}');
INSERT INTO "documents" VALUES('report','{"at":1798517313,"fresh_at":1798517313,"interval_s":2,"acting":true,"paused":false,"stale":false,"gaps":[],"faults":[],"notices":[],"farm":{"nodes":4,"cores":{"busy":12,"held":0,"free":0,"closed":0,"asleep":4,"rented":4},"running_jobs":16,"waiting_jobs":22},"actions":[{"action":"hold","node":"n1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517353},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":9}},{"action":"hold","node":"pc1.test","hold":{"wide":{"cores":4,"memory_mib":0,"gpus":0,"max_cores":7},"block":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"reserve":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"exclusive":true,"backfill":[],"fill_with_preemptable":false,"until":1798517353},"reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":20}}],"holds":[{"node":"n1.test","reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":9},"idle_cores":0,"backfill_classes":0,"until":1798517353},{"node":"pc1.test","reason":{"kind":"room","size":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"ready":0,"gathering":1,"occupied":0,"lingering":0,"ready_in_s":20},"idle_cores":0,"backfill_classes":0,"until":1798517353}],"machines":[{"machine":"pc1.test","personality":null,"state":{"kind":"busy"}},{"machine":"pc2.test","personality":null,"state":{"kind":"asleep","why":null}}],"energy":{"since":1798517072,"until":1798517313,"counted_s":241,"used":{"kwh":0.0,"cost":0.0,"co2_kg":0.0},"always_on":{"kwh":0.0,"cost":0.0,"co2_kg":0.0},"currency":"","watts":0.0,"always_on_watts":0.0,"machines_not_counted":2},"cloud":{"rentals":[{"machine":"polder-w-0cfbdf85ec","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","cores":2,"usd_per_hour":0.027424657534246576,"ends_at":1798603695,"state":{"kind":"busy","jobs":2}},{"machine":"polder-w-6c9aee3a48","provider":"fake","zone":"test-east1-a","template":"w","shape":"custom-2-2048","market":"spot","role":"worker","cores":2,"usd_per_hour":0.027424657534246576,"ends_at":1798603695,"state":{"kind":"not_listed","for_s":2}}],"budgets":[{"period":"day","limit_usd":10.0,"spent_usd":0.0021101750380517477,"committed_usd":1.0891702739726028}],"today":{"core_hours":0.1538888888888888,"memory_gib_hours":0.1538888888888888,"disk_gib_hours":3.8472222222222148,"unpriced_core_hours":0.0,"cores_usd":0.0015388888888888863,"memory_usd":0.0003077777777777772,"disk_usd":0.000263508371385084,"egress_usd":0.0,"other_usd":0.0,"preemptions":1},"this_month":{"core_hours":0.1538888888888888,"memory_gib_hours":0.1538888888888888,"disk_gib_hours":3.8472222222222148,"unpriced_core_hours":0.0,"cores_usd":0.0015388888888888863,"memory_usd":0.0003077777777777772,"disk_usd":0.000263508371385084,"egress_usd":0.0,"other_usd":0.0,"preemptions":1},"setbacks":[]},"waiting":[{"job_ids":"17.0 17.1","class":{"owner":"bob","group":"","batch_name":"wide","cores":4},"request":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"count":1,"fate":{"kind":"gathering","node":"n1.test","ready_in_s":9},"not_rented":{"kind":"no_template_matches"}},{"job_ids":"17.0 17.1","class":{"owner":"bob","group":"","batch_name":"wide","cores":4},"request":{"cores":4,"memory_mib":128,"disk_mib":1,"gpus":0},"count":1,"fate":{"kind":"gathering","node":"pc1.test","ready_in_s":20},"not_rented":{"kind":"no_template_matches"}},{"job_ids":"15.20 ... 15.39","class":{"owner":"alice","group":"","batch_name":"narrow","cores":1},"request":{"cores":1,"memory_mib":128,"disk_mib":1,"gpus":0},"count":20,"fate":{"kind":"ordinary_turn"},"not_rented":{"kind":"max_cores","allowed":4}}],"not_demand":[]}');
CREATE TABLE history (
    length_s INTEGER NOT NULL,
    start INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (length_s, start)
) STRICT;
INSERT INTO "history" VALUES(60,1798517040,'{"start":1798517040,"seen_s":26,"acting_s":26,"core_seconds":{"busy":0,"held":0,"free":272,"closed":0,"asleep":144,"rented":0},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":0,"waiting_job_seconds":92,"started":0,"longest_wait_s":4},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":0,"drain_s":0,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.0,"preemptions":0,"actions":{"close":2,"rent":2,"sleep":2}}');
INSERT INTO "history" VALUES(60,1798517100,'{"start":1798517100,"seen_s":53,"acting_s":53,"core_seconds":{"busy":478,"held":112,"free":154,"closed":0,"asleep":104,"rented":204},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":570,"waiting_job_seconds":1214,"started":26,"longest_wait_s":20},{"running_job_seconds":26,"waiting_job_seconds":55,"started":1,"longest_wait_s":19},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":1,"drain_s":10,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.0008075038051750383,"preemptions":0,"actions":{"close":1,"hold":6,"release":1,"sleep":1,"wake":3}}');
INSERT INTO "history" VALUES(60,1798517160,'{"start":1798517160,"seen_s":40,"acting_s":40,"core_seconds":{"busy":152,"held":0,"free":352,"closed":0,"asleep":136,"rented":140},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":260,"waiting_job_seconds":14,"started":6,"longest_wait_s":35},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":0,"drain_s":0,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.0008075038051750371,"preemptions":1,"actions":{"clear":1,"close":2,"release":1,"sleep":2}}');
INSERT INTO "history" VALUES(60,1798517220,'{"start":1798517220,"seen_s":52,"acting_s":52,"core_seconds":{"busy":37,"held":0,"free":439,"closed":0,"asleep":356,"rented":22},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":39,"waiting_job_seconds":13,"started":2,"longest_wait_s":2},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":0,"drain_s":0,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.00008379756468797502,"preemptions":0,"actions":{"clear":1,"close":1,"delete":1,"shut":1,"sleep":1,"wake":1}}');
INSERT INTO "history" VALUES(60,1798517280,'{"start":1798517280,"seen_s":31,"acting_s":31,"core_seconds":{"busy":201,"held":0,"free":111,"closed":0,"asleep":184,"rented":64},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":257,"waiting_job_seconds":506,"started":11,"longest_wait_s":18},{"running_job_seconds":0,"waiting_job_seconds":4,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":0,"drain_s":0,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.00027424657534246433,"preemptions":0,"actions":{"hold":2,"rent":2,"wake":1}}');
INSERT INTO "history" VALUES(600,1798516800,'{"start":1798516800,"seen_s":202,"acting_s":202,"core_seconds":{"busy":868,"held":112,"free":1328,"closed":0,"asleep":924,"rented":430},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":1126,"waiting_job_seconds":1839,"started":45,"longest_wait_s":35},{"running_job_seconds":26,"waiting_job_seconds":59,"started":1,"longest_wait_s":19},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":1,"drain_s":10,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.0019730517503805155,"preemptions":1,"actions":{"clear":2,"close":6,"delete":1,"hold":8,"release":2,"rent":4,"shut":1,"sleep":6,"wake":5}}');
INSERT INTO "history" VALUES(3600,1798516800,'{"start":1798516800,"seen_s":202,"acting_s":202,"core_seconds":{"busy":868,"held":112,"free":1328,"closed":0,"asleep":924,"rented":430},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":1126,"waiting_job_seconds":1839,"started":45,"longest_wait_s":35},{"running_job_seconds":26,"waiting_job_seconds":59,"started":1,"longest_wait_s":19},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":1,"drain_s":10,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.0019730517503805155,"preemptions":1,"actions":{"clear":2,"close":6,"delete":1,"hold":8,"release":2,"rent":4,"shut":1,"sleep":6,"wake":5}}');
INSERT INTO "history" VALUES(86400,1798502400,'{"start":1798502400,"seen_s":202,"acting_s":202,"core_seconds":{"busy":868,"held":112,"free":1328,"closed":0,"asleep":924,"rented":430},"supposed_held_core_seconds":0,"widths":[{"running_job_seconds":1126,"waiting_job_seconds":1839,"started":45,"longest_wait_s":35},{"running_job_seconds":26,"waiting_job_seconds":59,"started":1,"longest_wait_s":19},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0},{"running_job_seconds":0,"waiting_job_seconds":0,"started":0,"longest_wait_s":0}],"drains":1,"drain_s":10,"kwh_used":0.0,"kwh_saved":0.0,"electricity_saved":0.0,"co2_kg_saved":0.0,"spent_usd":0.0019730517503805155,"preemptions":1,"actions":{"clear":2,"close":6,"delete":1,"hold":8,"release":2,"rent":4,"shut":1,"sleep":6,"wake":5}}');
CREATE TABLE inventory (
    machine TEXT NOT NULL,
    personality TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (machine, personality)
) STRICT;
INSERT INTO "inventory" VALUES('pc1.test','','htcondor 1
host pc1.test
seen 1798517071
address 127.0.0.1
node 4 8192 12032 0
State = "Unclaimed"
Activity = "Idle"
EnteredCurrentState = 0
EnteredCurrentActivity = 0
KeyboardIdle = 2147483647
ConsoleIdle = 2147483647
CpuIsBusy = false
CpuBusyTime = 0
LoadAvg = 0.0
CondorLoadAvg = 0.0
TotalLoadAvg = 0.0
TotalCondorLoadAvg = 0.0
MyCurrentTime = time()
LastHeardFrom = time()
DaemonStartTime = time() - 900
DaemonLastReconfigTime = time() - 900
ClockMin = (time() / 60 + MY.PolderUtcOffset) % 1440
ClockDay = ((time() / 60 + MY.PolderUtcOffset) / 1440 + 4) % 7
HibernationLevel = 0
HibernationState = "NONE"
PolderOwner = ""
AcceptedWhileDraining = false
ActivationRequests = 0
Arch = "X86_64"
AuthenticatedIdentity = "condor@test"
AuthenticationMethod = "FS"
CanHibernate = false
ChildAccountingGroup = {  }
ChildActivity = {  }
ChildCpus = {  }
ChildCurrentRank = {  }
ChildDisk = {  }
ChildDSlotId = {  }
ChildEnteredCurrentState = {  }
ChildGPUs = {  }
ChildJobBatchName = {  }
ChildJobStart = {  }
ChildMemory = {  }
ChildName = {  }
ChildPolderBlockCpus = {  }
ChildPolderBlockMemory = {  }
ChildPolderFillerId = {  }
ChildRemoteOwner = {  }
ChildRemoteUser = {  }
ChildRetirementTimeRemaining = {  }
ChildState = {  }
ClaimRequests = 0
COLLECTOR_HOST_STRING = "127.0.0.1"
CondorPlatform = "$CondorPlatform: X86_64-Debian_13 $"
CondorScratchDir = "#CoNdOrScRaTcHdIr#"
CondorVersion = "$CondorVersion: 23.9.6 2026-07-12 PackageID: 23.9.6+dfsg-2.1+b10 $"
CpuBusy = false
CpuCacheSize = 512
CpuFamily = 25
CpuModelNumber = 1
Cpus = 4
CurrentRank = 0
DaemonCoreDutyCycle = 0
DetectedCpus = 2
DetectedGPUs = 0
DetectedMemory = 24102
Disk = 12320768
ExpectedMachineGracefulDrainingBadput = 0
ExpectedMachineGracefulDrainingCompletion = 0
ExpectedMachineQuickDrainingBadput = 0
ExpectedMachineQuickDrainingCompletion = 0
FileSystemDomain = "pc1.test"
GPUs = 0
HardwareAddress = "00:00:00:00:00:00"
has_avx = true
has_avx2 = true
has_sse4_1 = true
has_sse4_2 = true
has_ssse3 = true
HasFileTransfer = true
HasFileTransferPluginMethods = "box,https,gdrive,dav,davs,http,onedrive,data,ftp,file,s3,gs"
HasIOProxy = true
HasJICLocalConfig = true
HasJICLocalStdin = true
HasJobDeferral = true
HasJobTransferPlugins = true
HasMPI = true
HasPerFileEncryption = true
HasReconnect = true
HasRotationalScratch = false
HasSelfCheckpointTransfers = true
HasSshd = true
HasStartDaemonAd = true
HasTDP = true
HasTransferInputRemaps = true
HasVM = false
HibernationSupportedStates = ""
IsLocalStartd = false
IsWakeAble = false
IsWakeOnLanEnabled = false
IsWakeOnLanSupported = false
JobPreemptions = 0
JobRankPreemptions = 0
JobStarts = 0
JobUserPrioPreemptions = 0
LastBenchmark = 0
LastFetchWorkCompleted = 0
LastFetchWorkSpawned = 0
Machine = "pc1.test"
MachineMaxVacateTime = 10 * 60
MachineResources = "Cpus Memory Disk Swap GPUs"
MaxJobRetirementTime = 0
Memory = 8192
Microarch = "x86_64-v3"
MonitorSelfAge = 0
MonitorSelfCPUUsage = 0
MonitorSelfImageSize = 0
MonitorSelfRegisteredSocketCount = 0
MonitorSelfResidentSetSize = 0
MonitorSelfSecuritySessions = 0
MonitorSelfTime = 0
MyType = "Machine"
Name = "slot1@pc1.test"
NewDSlotNotMatch = 0
NextFetchWorkDelay = -1
NumDynamicSlots = 0
NumPids = 0
OpSys = "LINUX"
OpSysAndVer = "Debian13"
OpSysLegacy = "LINUX"
OpSysLongName = "Debian GNU/Linux 13"
OpSysMajorVer = 13
OpSysName = "Debian"
OpSysShortName = "Debian"
OpSysVer = 1300
PartitionableSlot = true
PolderAdmit = true
PolderBlockCpus = ifThenElse(MY.PolderInBlock =?= true, MY.Cpus, 0)
PolderBlockMemory = ifThenElse(MY.PolderInBlock =?= true, MY.Memory, 0)
PolderClaimWorklife = ifThenElse((time() < MY.PolderHoldUntil && MY.SlotID =?= MY.PolderSlotId), 0, 1200)
PolderFillerId = ifThenElse(MY.PolderPreemptable =?= true, MY.GlobalJobId, undefined)
PolderHoldUntil = 0
PolderRuleVersion = 1
PolderRuntimeConfig = true
PrivateNetworkName = "pc1.test"
PslotRollupInformation = true
Rank = 0.0
RecentActivationRequests = 0
RecentClaimRequests = 0
RecentDaemonCoreDutyCycle = 0
RecentJobPreemptions = 0
RecentJobRankPreemptions = 0
RecentJobStarts = 0
RecentJobUserPrioPreemptions = 0
RecentNewDSlotNotMatch = 0
Requirements = START && (WithinResourceLimits)
RetirementTimeRemaining = 0
SlotID = 1
SlotType = "Partitionable"
SlotTypeID = 1
SlotWeight = Cpus
Start = (true) && (MY.DynamicSlot =?= true || !(time() < MY.PolderHoldUntil && MY.SlotID =?= MY.PolderSlotId) || MY.PolderAdmit)
StarterAbilityList = "HasVM,HasMPI,HasTDP,HasSshd,HasReconnect,HasJobDeferral,HasFileTransfer,HasJICLocalStdin,HasJICLocalConfig,HasPerFileEncryption,HasJobTransferPlugins,HasTransferInputRemaps,HasSelfCheckpointTransfers,HasFileTransferPluginMethods"
SubnetMask = "255.0.0.0"
TargetType = "Job"
TimeToLive = 2147483647
TotalCpus = 4.0
TotalDisk = 12340356
TotalGPUs = 0
TotalMemory = 8192
TotalSlotCpus = 4
TotalSlotDisk = 12320768
TotalSlotGPUs = 0
TotalSlotMemory = 8192
TotalSlots = 1
TotalTimeOwnerIdle = 0
TotalTimeUnclaimedIdle = 0
TotalVirtualMemory = 24681188
UidDomain = "test"
Unhibernate = MY.MachineLastMatchTime =!= undefined
UpdateSequenceNumber = 0
UpdatesHistory = "00000000000000000000000000000000"
UpdatesLost = 0
UpdatesSequenced = 0
UpdatesTotal = 0
UtsnameMachine = "x86_64"
UtsnameNodename = "localhost"
UtsnameRelease = "6.1.0"
UtsnameSysname = "Linux"
UtsnameVersion = "#1 SMP PREEMPT_DYNAMIC Tue Jan  1 00:00:00 UTC 1980"
VirtualMemory = 0
WakeOnLanEnabledFlags = "NONE"
WakeOnLanSupportedFlags = "NONE"
WithinResourceLimits = (MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0 && TARGET.RequestMemory <= MY.Memory && MY.Disk > 0 && TARGET.RequestDisk <= MY.Disk && (TARGET.RequestGPUs =?= undefined || MY.GPUs >= TARGET.RequestGPUs))
PolderUtcOffset = 0
end');
INSERT INTO "inventory" VALUES('pc2.test','','htcondor 1
host pc2.test
seen 1798517071
address 127.0.0.1
node 4 8192 12032 0
State = "Unclaimed"
Activity = "Idle"
EnteredCurrentState = 0
EnteredCurrentActivity = 0
KeyboardIdle = 2147483647
ConsoleIdle = 2147483647
CpuIsBusy = false
CpuBusyTime = 0
LoadAvg = 0.0
CondorLoadAvg = 0.0
TotalLoadAvg = 0.0
TotalCondorLoadAvg = 0.0
MyCurrentTime = time()
LastHeardFrom = time()
DaemonStartTime = time() - 900
DaemonLastReconfigTime = time() - 900
ClockMin = (time() / 60 + MY.PolderUtcOffset) % 1440
ClockDay = ((time() / 60 + MY.PolderUtcOffset) / 1440 + 4) % 7
HibernationLevel = 0
HibernationState = "NONE"
PolderOwner = ""
AcceptedWhileDraining = false
ActivationRequests = 0
Arch = "X86_64"
AuthenticatedIdentity = "condor@test"
AuthenticationMethod = "FS"
CanHibernate = false
ChildAccountingGroup = {  }
ChildActivity = {  }
ChildCpus = {  }
ChildCurrentRank = {  }
ChildDisk = {  }
ChildDSlotId = {  }
ChildEnteredCurrentState = {  }
ChildGPUs = {  }
ChildJobBatchName = {  }
ChildJobStart = {  }
ChildMemory = {  }
ChildName = {  }
ChildPolderBlockCpus = {  }
ChildPolderBlockMemory = {  }
ChildPolderFillerId = {  }
ChildRemoteOwner = {  }
ChildRemoteUser = {  }
ChildRetirementTimeRemaining = {  }
ChildState = {  }
ClaimRequests = 0
COLLECTOR_HOST_STRING = "127.0.0.1"
CondorPlatform = "$CondorPlatform: X86_64-Debian_13 $"
CondorScratchDir = "#CoNdOrScRaTcHdIr#"
CondorVersion = "$CondorVersion: 23.9.6 2026-07-12 PackageID: 23.9.6+dfsg-2.1+b10 $"
CpuBusy = false
CpuCacheSize = 512
CpuFamily = 25
CpuModelNumber = 1
Cpus = 4
CurrentRank = 0
DaemonCoreDutyCycle = 0
DetectedCpus = 2
DetectedGPUs = 0
DetectedMemory = 24102
Disk = 12320768
ExpectedMachineGracefulDrainingBadput = 0
ExpectedMachineGracefulDrainingCompletion = 0
ExpectedMachineQuickDrainingBadput = 0
ExpectedMachineQuickDrainingCompletion = 0
FileSystemDomain = "pc2.test"
GPUs = 0
HardwareAddress = "00:00:00:00:00:00"
has_avx = true
has_avx2 = true
has_sse4_1 = true
has_sse4_2 = true
has_ssse3 = true
HasFileTransfer = true
HasFileTransferPluginMethods = "box,https,gdrive,dav,davs,http,onedrive,data,ftp,file,s3,gs"
HasIOProxy = true
HasJICLocalConfig = true
HasJICLocalStdin = true
HasJobDeferral = true
HasJobTransferPlugins = true
HasMPI = true
HasPerFileEncryption = true
HasReconnect = true
HasRotationalScratch = false
HasSelfCheckpointTransfers = true
HasSshd = true
HasStartDaemonAd = true
HasTDP = true
HasTransferInputRemaps = true
HasVM = false
HibernationSupportedStates = ""
IsLocalStartd = false
IsWakeAble = false
IsWakeOnLanEnabled = false
IsWakeOnLanSupported = false
JobPreemptions = 0
JobRankPreemptions = 0
JobStarts = 0
JobUserPrioPreemptions = 0
LastBenchmark = 0
LastFetchWorkCompleted = 0
LastFetchWorkSpawned = 0
Machine = "pc2.test"
MachineMaxVacateTime = 10 * 60
MachineResources = "Cpus Memory Disk Swap GPUs"
MaxJobRetirementTime = 0
Memory = 8192
Microarch = "x86_64-v3"
MonitorSelfAge = 0
MonitorSelfCPUUsage = 0
MonitorSelfImageSize = 0
MonitorSelfRegisteredSocketCount = 0
MonitorSelfResidentSetSize = 0
MonitorSelfSecuritySessions = 0
MonitorSelfTime = 0
MyType = "Machine"
Name = "slot1@pc2.test"
NewDSlotNotMatch = 0
NextFetchWorkDelay = -1
NumDynamicSlots = 0
NumPids = 0
OpSys = "LINUX"
OpSysAndVer = "Debian13"
OpSysLegacy = "LINUX"
OpSysLongName = "Debian GNU/Linux 13"
OpSysMajorVer = 13
OpSysName = "Debian"
OpSysShortName = "Debian"
OpSysVer = 1300
PartitionableSlot = true
PolderAdmit = true
PolderBlockCpus = ifThenElse(MY.PolderInBlock =?= true, MY.Cpus, 0)
PolderBlockMemory = ifThenElse(MY.PolderInBlock =?= true, MY.Memory, 0)
PolderClaimWorklife = ifThenElse((time() < MY.PolderHoldUntil && MY.SlotID =?= MY.PolderSlotId), 0, 1200)
PolderFillerId = ifThenElse(MY.PolderPreemptable =?= true, MY.GlobalJobId, undefined)
PolderHoldUntil = 0
PolderRuleVersion = 1
PolderRuntimeConfig = true
PrivateNetworkName = "pc2.test"
PslotRollupInformation = true
Rank = 0.0
RecentActivationRequests = 0
RecentClaimRequests = 0
RecentDaemonCoreDutyCycle = 0
RecentJobPreemptions = 0
RecentJobRankPreemptions = 0
RecentJobStarts = 0
RecentJobUserPrioPreemptions = 0
RecentNewDSlotNotMatch = 0
Requirements = START && (WithinResourceLimits)
RetirementTimeRemaining = 0
SlotID = 1
SlotType = "Partitionable"
SlotTypeID = 1
SlotWeight = Cpus
Start = (TARGET.NeedsLicence =?= true) && (MY.DynamicSlot =?= true || !(time() < MY.PolderHoldUntil && MY.SlotID =?= MY.PolderSlotId) || MY.PolderAdmit)
StarterAbilityList = "HasVM,HasMPI,HasTDP,HasSshd,HasReconnect,HasJobDeferral,HasFileTransfer,HasJICLocalStdin,HasJICLocalConfig,HasPerFileEncryption,HasJobTransferPlugins,HasTransferInputRemaps,HasSelfCheckpointTransfers,HasFileTransferPluginMethods"
SubnetMask = "255.0.0.0"
TargetType = "Job"
TimeToLive = 2147483647
TotalCpus = 4.0
TotalDisk = 12340360
TotalGPUs = 0
TotalMemory = 8192
TotalSlotCpus = 4
TotalSlotDisk = 12320768
TotalSlotGPUs = 0
TotalSlotMemory = 8192
TotalSlots = 1
TotalTimeOwnerIdle = 0
TotalTimeUnclaimedIdle = 0
TotalVirtualMemory = 24681188
UidDomain = "test"
Unhibernate = MY.MachineLastMatchTime =!= undefined
UpdateSequenceNumber = 0
UpdatesHistory = "00000000000000000000000000000000"
UpdatesLost = 0
UpdatesSequenced = 0
UpdatesTotal = 0
UtsnameMachine = "x86_64"
UtsnameNodename = "localhost"
UtsnameRelease = "6.1.0"
UtsnameSysname = "Linux"
UtsnameVersion = "#1 SMP PREEMPT_DYNAMIC Tue Jan  1 00:00:00 UTC 1980"
VirtualMemory = 0
WakeOnLanEnabledFlags = "NONE"
WakeOnLanSupportedFlags = "NONE"
WithinResourceLimits = (MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0 && TARGET.RequestMemory <= MY.Memory && MY.Disk > 0 && TARGET.RequestDisk <= MY.Disk && (TARGET.RequestGPUs =?= undefined || MY.GPUs >= TARGET.RequestGPUs))
PolderUtcOffset = 0
end');
CREATE INDEX actions_by_time ON actions (at);
CREATE INDEX actions_by_node ON actions (node, id);
CREATE INDEX unfinished_actions ON actions (id) WHERE outcome = 'intended';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('actions',37);
COMMIT;
PRAGMA user_version = 1;
