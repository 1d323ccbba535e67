/* Messages that use every kind of field, as they print. */
#ifndef RELIVE_TESTS_BASE_SAMPLES_H
#define RELIVE_TESTS_BASE_SAMPLES_H

#include "classic.pb-c.h"
#include "modern.pb-c.h"
#include "nameless.pb-c.h"

#define EVERYTHING_JSON                                                                          \
    "{'scalars':{'i32':-2147483648,'s32':2147483647,'sf32':-1,'i64':'-9223372036854775808',"     \
    "'s64':'9223372036854775807','sf64':'-2','u32':4294967295,'f32':3,"                          \
    "'u64':'18446744073709551615','f64':'4','narrow':0.1,'wide':1e+300,'is_open':true,"          \
    "'colour':'COLD','text':'žluť\\n','data':'AP8Q'},"                                         \
    "'lists':{'numbers':['1','-2'],'loose':[3,4],'texts':['','b'],'blobs':['','YQ=='],"          \
    "'colours':['RED','LAST',77],'choices':[{},{'number':0,'yes':false},{'text':''},"            \
    "{'data':'YQ==','colour':'NONE'},{'node':{'name':'n','children':[]}}]},"                     \
    "'maps':{'by_name':{'a':'1','':'0'},'by_id':{'-5':{'name':'x','children':[]}},"              \
    "'by_flag':{'true':'t','false':'f'},'pairs':[{'key':'k','value':'v'}]},"                     \
    "'known':[{'at':'2011-10-11T11:45:40.276Z'},{'took':'-0.000000001s'},{'mask':'a.bC,d'},"     \
    "{'nothing':{}},{'object':{'a':[1.5,null,true,{'b':'c'}],'d':{}}},{'any':null},{'list':[]}," \
    "{'wide':0},{'narrow':'NaN'},{'i64':'-1'},{'u64':'1'},{'i32':-1},{'u32':1},{'flag':false},"  \
    "{'text':''},{'data':'YWI='}]}"

/* Of the bytes 08 00, which set `id` alone. */
#define DEFAULT_ORDER_JSON                                                                    \
    "{'id':0,'note':'none','plain':'','seal':'YWJj','count':'-7','ratio':0.5,'size':'LARGE'," \
    "'tight':[],'parts':[]}"

#define FULL_ORDER_JSON                                                              \
    "{'id':1,'note':'n','plain':'p','seal':'','count':'0','ratio':0,'size':'SMALL'," \
    "'part':{'label':'a'},'tight':[1,300],'parts':[{'label':''}],'voucher':{'label':'v'}}"

#endif
