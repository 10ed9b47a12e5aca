<?xml version="1.0"?>
<!DOCTYPE classads SYSTEM "classads.dtd">
<classads>
<c>
    <a n="AcctGroup"><s>physics</s></a>
    <a n="ClusterId"><i>11</i></a>
    <a n="CompletionDate"><i>1706697060</i></a>
    <a n="JobBatchName"><s>fit_001</s></a>
    <a n="JobCurrentStartDate"><i>1706691660</i></a>
    <a n="JobStatus"><i>4</i></a>
    <a n="NumJobStarts"><i>1</i></a>
    <a n="Owner"><s>alice</s></a>
    <a n="QDate"><i>1706691600</i></a>
    <a n="RemoteWallClockTime"><r>5400.0</r></a>
    <a n="RequestCpus"><i>8</i></a>
    <a n="RequestMemory"><i>16384</i></a>
    <a n="TargetType"><s>Machine</s></a>
</c>
<c>
    <a n="AcctGroup"><s>chem</s></a>
    <a n="ClusterId"><i>12</i></a>
    <a n="CompletionDate"><i>1706778030</i></a>
    <a n="JobBatchName"><s>scan</s></a>
    <a n="JobCurrentStartDate"><i>1706778030</i></a>
    <a n="JobStatus"><i>4</i></a>
    <a n="NumJobStarts"><i>1</i></a>
    <a n="Owner"><s>bob</s></a>
    <a n="QDate"><i>1706778000</i></a>
    <a n="RemoteWallClockTime"><r>0.0</r></a>
    <a n="RequestCpus"><i>1</i></a>
    <a n="RequestMemory"><i>2048</i></a>
    <a n="TargetType"><s>Machine</s></a>
</c>
<c>
    <a n="AcctGroup"><s>physics</s></a>
    <a n="ClusterId"><i>13</i></a>
    <a n="CompletionDate"><i>1706786284</i></a>
    <a n="JobBatchName"><s>fit_002</s></a>
    <a n="JobCurrentStartDate"><i>1706692500</i></a>
    <a n="JobStatus"><i>4</i></a>
    <a n="NumJobStarts"><i>1</i></a>
    <a n="Owner"><s>alice</s></a>
    <a n="QDate"><i>1706692200</i></a>
    <a n="RemoteWallClockTime"><r>93784.0</r></a>
    <a n="RequestCpus"><i>8</i></a>
    <a n="RequestMemory"><i>16384</i></a>
    <a n="TargetType"><s>Machine</s></a>
</c>
<c>
    <a n="AcctGroup"><s>chem</s></a>
    <a n="ClusterId"><i>14</i></a>
    <a n="JobBatchName"><s>scan</s></a>
    <a n="JobStatus"><i>3</i></a>
    <a n="NumJobStarts"><i>0</i></a>
    <a n="Owner"><s>bob</s></a>
    <a n="QDate"><i>1706781600</i></a>
    <a n="RemoteWallClockTime"><r>0.0</r></a>
    <a n="RequestCpus"><i>4</i></a>
    <a n="RequestMemory"><i>4096</i></a>
    <a n="TargetType"><s>Machine</s></a>
</c>
</classads>
